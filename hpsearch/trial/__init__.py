"""What runs in a trial process. Nothing here touches the database."""
