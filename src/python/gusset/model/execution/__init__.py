"""What tests and workloads share: findings, JUnit reports and secrets."""
