"""One module an output format. Each turns a Report into text, or prints it."""
