"""The emulators that avdctl lists on a host."""
