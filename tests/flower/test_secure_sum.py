"""Flower's secure aggregation as dpops sets it up, with each site's end in a thread."""

import hashlib
import shutil
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from dpops.cycle.sites import link
from dpops.cycle.sites.flower import aggregation, masks, server
from dpops.cycle.sites.messages import Refusal, Sum
from dpops.errors import InputError, StoreUnavailable
from dpops.noise.skellam import LARGEST
from tests.flower.running import on_a_free_port
from tests.sites.hospitals import NAMES

REQUEST = Sum(position=0, name="test", size=5, previous=None)
PARTS = np.array(
    [
        [LARGEST, -LARGEST, 1, 0, 2**31],
        [LARGEST, -LARGEST, 1, -9, 2**33 + 1],
        [LARGEST - 1, -LARGEST, 0, 4, 7],
    ]
)


@pytest.fixture
def hospitals(tmp_path):
    return on_a_free_port(tmp_path, "threshold = 2", "timeout = 30")


def summed(hospitals, parts):
    """One sum, in which a site with a part of None declines. Also gives the sites' complaints."""
    complaints, done = [], threading.Event()

    def take_part(name, part):
        with link.open_uplink(hospitals.sites[name].project) as uplink:
            while not done.is_set():
                try:
                    uplink.receive()
                    uplink.reply(Refusal(code="failed")) if part is None else uplink.contribute(
                        part
                    )
                except link.CoordinatorLost as lost:
                    complaints.extend(filter(None, [str(lost)]))

    with ThreadPoolExecutor(len(NAMES)) as threads, link.open_link(hospitals.hub.project) as hub:
        sites = threads.map(take_part, NAMES, parts)
        try:
            result = hub.secure_sum(hub.wait_for(NAMES), REQUEST)
        finally:
            done.set()
    list(sites)
    return *result, complaints


def test_integers_pass_exactly_up_to_the_largest(hospitals):
    total, sites, _ = summed(hospitals, PARTS)
    assert (total.tolist(), sites) == (PARTS.sum(axis=0).tolist(), list(NAMES))


def test_a_sum_goes_on_without_one_site_and_is_never_revealed_without_two(hospitals):
    total, sites, _ = summed(hospitals, [PARTS[0], None, PARTS[2]])
    assert (total.tolist(), sites) == ((PARTS[0] + PARTS[2]).tolist(), ["north", "west"])
    assert summed(hospitals, [PARTS[0], None, None])[:2] == (None, ["north"])


def test_every_mask_at_both_ends_is_aes_under_the_whole_secret(hospitals, monkeypatch):
    secrets, real = {"coordinator": [], "sites": []}, masks.aes_masks

    def watched(secret, modulus, shapes):
        here = threading.current_thread() is threading.main_thread()
        secrets["coordinator" if here else "sites"].append(secret)
        return real(secret, modulus, shapes)

    monkeypatch.setattr(masks, "aes_masks", watched)
    monkeypatch.setattr(np.random, "RandomState", lambda *seed: pytest.fail("A 32-bit seed."))
    assert summed(hospitals, PARTS)[0].tolist() == PARTS.sum(axis=0).tolist()
    # Each site has a mask of its own, which the coordinator takes off, and one for each other site.
    assert (len(secrets["coordinator"]), len(secrets["sites"])) == (3, 9)
    assert min(map(len, secrets["sites"])) >= 32


@pytest.mark.parametrize("module", masks.MASKING_MODULES)
def test_secrets_that_flower_would_fold_alike_give_other_masks(module):
    masks.install()
    mask, secret = import_module(module).pseudo_rand_gen, bytes(range(32))
    swapped = secret[4:8] + secret[:4] + secret[8:]
    block = Cipher(algorithms.AES256(hashlib.sha256(secret).digest()), modes.ECB()).encryptor()
    expected = np.frombuffer(block.update(bytes(16)), "<u8") % 2**52
    assert mask(secret, 2**52, [(2,)])[0].tolist() == expected.tolist()
    assert mask(swapped, 2**52, [(2,)])[0].tolist() != expected.tolist()


def test_a_site_sends_a_weight_of_one_no_metrics_and_only_a_masked_vector(hospitals, monkeypatch):
    seen, collect = [], aggregation.SecAggPlusWorkflow.collect_masked_vectors_stage

    def watched(workflow, grid, context, state):
        done = collect(workflow, grid, context, state)
        seen.extend(
            (r.num_examples, r.metrics, r.parameters.tensors) for _, r in state.legacy_results
        )
        seen.append(state.aggregate_ndarrays[1])
        return done

    monkeypatch.setattr(aggregation.SecAggPlusWorkflow, "collect_masked_vectors_stage", watched)
    summed(hospitals, np.zeros((3, 500), np.int64))
    assert seen[:3] == [(1, {}, [])] * 3
    assert len(set(seen[3])) == 500


@pytest.mark.parametrize(
    "changed",
    [
        {"clipping_range": 8.0},
        {"max_weight": 1000.0},
        {"modulus_range": 2**50},
        {"quantization_range": 2**22},
    ],
    ids=str,
)
def test_sites_refuse_other_settings(hospitals, monkeypatch, changed):
    real = aggregation.SecAggPlusWorkflow
    monkeypatch.setattr(aggregation, "SecAggPlusWorkflow", lambda *a, **k: real(*a, **k | changed))
    total, sites, complaints = summed(hospitals, PARTS)
    assert (total, sites, len(complaints)) == (None, [], 3)
    assert "is not this site's" in complaints[0]


def test_sites_refuse_a_lower_threshold_than_their_own(hospitals):
    for site in hospitals.sites.values():
        site.edit("threshold = 2", "threshold = 3")
    total, _, complaints = summed(hospitals, PARTS)
    assert (total, complaints) == (
        None,
        ["This site refused a secure sum: its threshold is not this site's."] * 3,
    )


def test_sites_refuse_to_give_both_kinds_of_share_for_one_site(hospitals, monkeypatch):
    send = server.InMemoryGrid.send_and_receive

    def greedy(grid, messages, **options):
        for record in (r for m in messages for r in m.content.config_records.values()):
            if record.get("stage") == "unmask":
                record["dead_nids"] = record["active_nids"][:1]
        return send(grid, messages, **options)

    monkeypatch.setattr(server.InMemoryGrid, "send_and_receive", greedy)
    total, _, complaints = summed(hospitals, PARTS)
    assert (total, complaints) == (
        None,
        ["This site refused a secure sum: it counts a site twice."] * 3,
    )


def first_complaint(hospitals, name):
    with (
        link.open_link(hospitals.hub.project),
        link.open_uplink(hospitals.sites[name].project) as uplink,
        pytest.raises(link.CoordinatorLost) as lost,
    ):
        uplink.receive()
    return str(lost.value)


def test_a_node_with_an_unknown_key_is_refused(hospitals):
    north = hospitals.sites["north"]
    (north.folder / "certificates/north.pem").unlink()
    (north.folder / ".dpops/sites.key").unlink()
    north.ready()
    assert "refuses this site" in first_complaint(hospitals, "north")


def test_a_site_refuses_a_coordinator_with_another_certificate(hospitals):
    certificates = hospitals.sites["north"].folder / "certificates"
    shutil.copy(certificates / "north.pem", certificates / "coordinator.pem")
    assert "does not have the certificate in" in first_complaint(hospitals, "north")


def test_two_sites_cannot_have_one_key(hospitals):
    certificates = hospitals.hub.folder / "certificates"
    shutil.copy(certificates / "north.pem", certificates / "west.pem")
    with (
        pytest.raises(InputError, match="key of another site"),
        link.open_link(hospitals.hub.project),
    ):
        pass


def test_the_coordinator_speaks_tls_on_loopback_and_sends_no_telemetry(hospitals):
    project = hospitals.hub.project
    port, tls = project.settings.sites.port, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname = False
    tls.load_verify_locations(hospitals.hub.folder / "certificates/coordinator.pem")
    with link.open_link(project):
        with tls.wrap_socket(socket.create_connection(("127.0.0.1", port))) as secured:
            assert secured.version() == "TLSv1.3"
        with open("/proc/net/tcp") as sockets:
            listening = [line.split()[1] for line in sockets if line.split()[3] == "0A"]
        assert [a for a in listening if a.endswith(f":{port:04X}")] == [f"0100007F:{port:04X}"]
        with pytest.raises(StoreUnavailable, match="Another run"), link.open_link(project):
            pass
    assert import_module("flwr.supercore.telemetry").FLWR_TELEMETRY_ENABLED == "0"
