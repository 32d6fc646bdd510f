"""The team tools, over the Model Context Protocol."""
