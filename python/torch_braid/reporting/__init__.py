"""Makes a `Report` from a recorded call, and draws its conclusions."""
