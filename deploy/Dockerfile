# From the repository's root: docker build -f deploy/Dockerfile -t phaseline:0.1.0 .
FROM python:3.11-bookworm AS build
COPY . /source
RUN python -m venv /opt/phaseline \
    && /opt/phaseline/bin/pip install --no-cache-dir -c /source/constraints.txt /source

FROM python:3.11-slim-bookworm
RUN groupadd --gid 10001 phaseline \
    && useradd --uid 10001 --gid 10001 --create-home --home-dir /var/lib/phaseline phaseline
COPY --from=build /opt/phaseline /opt/phaseline
ENV PATH=/opt/phaseline/bin:$PATH \
    PHASELINE_HOST=0.0.0.0 \
    PHASELINE_DATA_DIR=/var/lib/phaseline
# A number, since Kubernetes cannot check runAsNonRoot against a name.
USER 10001:10001
WORKDIR /var/lib/phaseline
EXPOSE 8700
ENTRYPOINT ["phaseline"]
CMD ["up"]
