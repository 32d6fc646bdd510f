"""Where teams are kept. `contract` says what every store does, and no rule of a team lives here."""
