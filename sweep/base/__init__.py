"""What everything uses: errors, files, YAML and the machine."""
