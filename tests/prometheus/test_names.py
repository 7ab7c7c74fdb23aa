"""Any name survives the way from a broker to a tenant."""

import re
from urllib.parse import quote

from hypothesis import given
from hypothesis import strategies as st

from advisor.domain.tenant import Entity
from advisor.sources.prometheus.tenants import tenant_of

names = st.text(st.sampled_from('"\\%*?\n=,<> 4an') | st.characters(codec="utf-8"), min_size=1, max_size=20)


def as_jmx(client):
    if re.fullmatch(r"[\w\-%. \t]*", client, re.ASCII):
        return client
    return '"' + re.sub(r'["\\*?]', r"\\\g<0>", client).replace("\n", r"\n") + '"'


@given(names, names)
def test_users_and_client_ids_come_back_as_they_were(user, client):
    labels = {"user": quote(user, safe=""), "client_id": as_jmx(client)}
    assert Entity.of(tenant_of(labels, pairs=True)) == Entity(user, client)
    assert Entity.of(tenant_of(labels)) == Entity(user)
    assert Entity.of(tenant_of({"clientId": as_jmx(client)})) == Entity(None, client)


def test_a_name_past_the_limit_is_nobodys():
    assert tenant_of({"clientId": "x" * 2000}) is None
