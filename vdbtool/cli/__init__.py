"""The commands: parse, call the library, print. Nothing else in the package prints or exits."""
