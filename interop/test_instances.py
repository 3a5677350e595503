"""Instances, clusters, app profiles and IAM, through `cbt` and Python's classic API."""

from google.cloud.bigtable import enums

from harness import INSTANCE
from harness.cbt import Cbt
from harness.python_client import Clients, Table


def test_cbt_manages_an_instance(cbt: Cbt) -> None:
    cbt.run("createinstance", "shop", "The shop", "main", "here", "1", "SSD")
    assert "The shop" in cbt.run("listinstances")
    assert "main here READY" in " ".join(cbt.run("-instance", "shop", "listclusters").split())

    cbt.run("createappprofile", "shop", "batch", "By day", "route-any")
    cbt.run("updateappprofile", "shop", "batch", "At night", "route-to=main")
    assert "At night" in cbt.run("getappprofile", "shop", "batch")
    assert "appProfiles/batch" in cbt.run("listappprofile", "shop")
    cbt.run("deleteappprofile", "shop", "batch")
    assert "code = NotFound" in cbt.fail("getappprofile", "shop", "batch")

    cbt.run("deleteinstance", "shop")
    assert "shop" not in cbt.run("listinstances")


def test_cbt_cannot_change_the_cluster(cbt: Cbt) -> None:
    for command in [
        ["createcluster", "second", "there", "1", "SSD"],
        ["updatecluster", "ebla", "num-nodes=9"],
        ["deletecluster", "ebla"],
    ]:
        assert "code = Unimplemented" in cbt.fail(*command)


def test_an_instance_needs_no_creating(clients: Clients, table: Table) -> None:
    instance = clients.classic.instance(INSTANCE)
    instance.reload()
    assert instance.state == enums.Instance.State.READY
    assert INSTANCE in [it.instance_id for it in clients.classic.list_instances()[0]]
    assert [it.cluster_id for it in instance.list_clusters()[0]] == ["ebla"]
    assert [it.app_profile_id for it in instance.list_app_profiles()] == ["default"]
    for resource in instance, instance.table(table.id):
        assert not resource.get_iam_policy().bindings
        assert resource.test_iam_permissions(["bigtable.tables.get"]) == ["bigtable.tables.get"]


def test_python_manages_an_instance(clients: Clients) -> None:
    instance = clients.classic.instance("lab", display_name="Lab", labels={"team": "a"})
    cluster = instance.cluster("main", location_id="here", serve_nodes=1)
    assert instance.create(clusters=[cluster]).result().labels == {"team": "a"}
    instance.labels = {"team": "b"}
    assert instance.update().result().labels == {"team": "b"}
    assert cluster.exists()
    instance.delete()
    assert not cluster.exists()
