"""The sandbox around a member, and around whatever later runs what the member wrote."""
