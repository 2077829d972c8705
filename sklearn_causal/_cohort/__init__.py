"""What is known of subjects at time zero, as arrays that every model of treatment reads alike."""
