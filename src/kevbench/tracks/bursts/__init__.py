"""Which time-frequency tiles form one gravitational-wave burst."""
