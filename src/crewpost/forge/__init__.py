"""The REST client for the forge that hosts a repository: GitHub, Gitea or Forgejo.

`discovery.open_forge` finds the forge from a git remote, and `base.Forge` has its operations.
"""
