"""One file a domain: parameters in, a POMDP out. A domain on a grid returns its layout too."""
