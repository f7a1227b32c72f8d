FROM python:3.15-slim
WORKDIR /app
COPY ga4sdk-*.whl ./
RUN pip install --no-cache-dir ga4sdk-*.whl functions-framework
COPY ga4sdk.toml run.sh main.py ./
USER nobody
# The Cloud Run job uses this command. The Pub/Sub service overrides it.
CMD ["sh", "run.sh"]
