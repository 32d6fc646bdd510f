"""The merge queue, which checks finished work and puts it on the team's branch."""
