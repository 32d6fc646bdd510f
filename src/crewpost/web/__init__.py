"""The page: where a user follows, reviews and steers a team in a browser.

The server renders whole pages from `templates`. The scripts in `static` fetch the page again when
the team changes, and merge the new page into the one that is shown.
"""
