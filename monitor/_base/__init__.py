"""What every other part uses: errors, logs, time, text and the declaration of stored state."""
