# From the top of the checkout: docker build --file deploy/Dockerfile --tag quota-advisor:0.1.0 .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY . .
# The libraries' own tests and pip are of no use at run time. NumPy's stay, since numpy.testing imports from them.
RUN python -m venv /opt/quota-advisor \
    && /opt/quota-advisor/bin/pip install --no-cache-dir --constraint constraints.txt '.[google]' \
    && /opt/quota-advisor/bin/pip uninstall --yes pip setuptools \
    && find /opt/quota-advisor -type d -name tests -not -path '*/numpy/*' -prune -exec rm -r {} +

FROM python:3.11-slim-bookworm
RUN groupadd --gid 10001 advisor \
    && useradd --uid 10001 --gid advisor --home-dir /var/lib/quota-advisor --shell /usr/sbin/nologin advisor \
    && install --directory --owner advisor --group advisor /var/lib/quota-advisor
COPY --from=build /opt/quota-advisor /opt/quota-advisor
ENV PATH=/opt/quota-advisor/bin:$PATH \
    QUOTA_ADVISOR_POLICY=/etc/quota-advisor/policy.yaml \
    QUOTA_ADVISOR_DATABASE=/var/lib/quota-advisor/quota-advisor.db \
    QUOTA_ADVISOR_LISTEN=0.0.0.0:9850 \
    MPLCONFIGDIR=/tmp/matplotlib
USER 10001:10001
WORKDIR /var/lib/quota-advisor
VOLUME /var/lib/quota-advisor
EXPOSE 9850
HEALTHCHECK --start-period=1m --timeout=10s \
    CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:9850/healthz')"]
ENTRYPOINT ["quota-advisor"]
CMD ["run"]
