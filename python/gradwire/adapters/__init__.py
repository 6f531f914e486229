"""Drop-in transports for other systems. docs/migrating.md is the manual."""
