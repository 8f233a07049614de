"""Runs the model as its authors wrote it."""

from model import complete, trained

print(complete(trained(), "one fault blames one", 7))
