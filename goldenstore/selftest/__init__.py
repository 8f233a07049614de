"""`golden selftest`: the first run on a new host, which tests golden's assumptions as much as the card."""
