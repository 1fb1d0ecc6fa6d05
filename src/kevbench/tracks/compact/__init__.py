"""Black hole or neutron star: from event files or from a monitor's daily rows."""
