//! Profiles and findings. Imports `exec` and below.
