"""From a config to runs, their costs, and the shares that workers take."""
