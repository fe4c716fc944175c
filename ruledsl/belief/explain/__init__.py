"""Why a proposition is believed, or why not."""
