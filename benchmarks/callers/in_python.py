"""A command's work on the table `t`, through the Python API."""

import sys
from datetime import timedelta

from lakewright import Project

root, command, *options = sys.argv[1:]
project = Project(root)
if command == "query":
    project.query(*options).read_all()
elif command == "vacuum":
    project.vacuum("t", retention=timedelta(0))
else:
    getattr(project, command)("t", **{option[2:]: True for option in options if option.startswith("--")})
