"""One module for each page or part of a page. Each gathers facts, and names their template."""
