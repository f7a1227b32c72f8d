#!/bin/sh
# Entry point for cron or a Cloud Run job. Exits with the code of the first failing command.
set -eu
project=${GA4SDK_PROJECT:-$(dirname "$0")}

ga4sdk publish "$project"
ga4sdk check "$project"
