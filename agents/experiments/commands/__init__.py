"""One file a command. The arguments of its function are its flags."""
