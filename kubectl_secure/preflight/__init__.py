"""Ask the API server whether it would admit a pod."""
