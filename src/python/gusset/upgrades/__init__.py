"""Moving locks forward safely, and finding the upgrade that broke a test."""
