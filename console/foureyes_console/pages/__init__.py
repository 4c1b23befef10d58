"""A module for each part of the console. The server takes every route that one defines, in order."""
