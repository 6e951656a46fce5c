"""The fault campaign. docs/failures.md has its method, and scripts/campaign starts it."""
