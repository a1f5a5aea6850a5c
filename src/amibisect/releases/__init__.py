"""AMI families, their discovery in EC2, and the published release notes."""
