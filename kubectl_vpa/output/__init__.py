"""Writing for people: the terminal, and HTML pages that are one file each and load nothing."""
