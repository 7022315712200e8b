"""Tailrace beside Debezium, MySQL's own replica, mysqldump, and the limit."""
