package interop

import (
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"google.golang.org/grpc/codes"
)

func TestTables(t *testing.T) {
	table, admin, ctx, id := newTable(t), newAdmin(t), t.Context(), t.Name()
	failsWith(t, codes.AlreadyExists, admin.CreateTable(ctx, id))
	policy := bigtable.UnionPolicy(bigtable.MaxVersionsPolicy(2), bigtable.MaxAgePolicy(time.Hour))
	succeeds(t, admin.DeleteColumnFamily(ctx, id, "g"))
	succeeds(t, table.Apply(ctx, "prefix", set("f", "q", 0, "v")))
	succeeds(t, admin.DropRowRange(ctx, id, "pre"))
	equal(t, cells(t, table, everything), nil)
	succeeds(t, admin.SetGCPolicy(ctx, id, "f", policy))
	equal(t, must(admin.TableInfo(ctx, id)).FamilyInfos[0].GCPolicy, policy.String())
	succeeds(t, admin.WaitForReplication(ctx, id))
	read := []string{"bigtable.tables.readRows"}
	equal(t, must(admin.TableIAM(id).TestPermissions(ctx, read)), read)
	equal(t, len(must(admin.TableIAM(id).Policy(ctx)).Roles()), 0)

	succeeds(t, admin.UpdateTableWithDeletionProtection(ctx, id, bigtable.Protected))
	failsWith(t, codes.FailedPrecondition, admin.DeleteTable(ctx, id))
	succeeds(t, admin.UpdateTableWithDeletionProtection(ctx, id, bigtable.Unprotected))
	succeeds(t, admin.DeleteTable(ctx, id))
	equal(t, slices.Contains(must(admin.Tables(ctx)), id), false)
}

func TestBackups(t *testing.T) {
	table, admin, ctx, id := newTable(t), newAdmin(t), t.Context(), t.Name()
	succeeds(t, table.Apply(ctx, "r", set("f", "q", 0, "kept")))
	tomorrow := time.Now().Add(24 * time.Hour).Truncate(time.Second)
	succeeds(t, admin.CreateBackup(ctx, id, "ebla", "first", tomorrow))
	succeeds(t, admin.CopyBackup(ctx, "ebla", "first", project, instance, "ebla", "copy", tomorrow))
	succeeds(t, admin.DeleteBackup(ctx, "ebla", "first"))
	succeeds(t, admin.UpdateBackup(ctx, "ebla", "copy", tomorrow.Add(time.Hour)))
	succeeds(t, admin.DeleteTable(ctx, id))

	instances := must(bigtable.NewInstanceAdminClient(ctx, project))
	defer instances.Close()
	failsWith(t, codes.FailedPrecondition, instances.DeleteInstance(ctx, instance))
	listed := must(admin.Backups(ctx, "-").Next())
	equal(t, []string{listed.Name, listed.SourceTable, listed.State}, []string{"copy", id, "READY"})
	equal(t, listed.ExpireTime.Sub(tomorrow), time.Hour)
	succeeds(t, admin.RestoreTable(ctx, "restored", "ebla", "copy"))
	equal(t, cells(t, open(t, "restored"), everything), []string{"r f:q@0=kept"})
}

func TestInstances(t *testing.T) {
	ctx := t.Context()
	admin := must(bigtable.NewInstanceAdminClient(ctx, "go-instances"))
	defer admin.Close()
	conf := &bigtable.InstanceConf{InstanceId: "shop", DisplayName: "Shop", ClusterId: "main", Zone: "here", NumNodes: 1}
	succeeds(t, admin.CreateInstance(ctx, conf))
	succeeds(t, admin.UpdateInstanceWithClusters(ctx, &bigtable.InstanceWithClustersConfig{InstanceID: "shop", DisplayName: "Store"}))
	equal(t, must(admin.Instances(ctx))[0].DisplayName, "Store")
	cluster := must(admin.GetCluster(ctx, "shop", "main"))
	equal(t, []string{cluster.Zone, cluster.State}, []string{"here", "READY"})

	routing := &bigtable.SingleClusterRoutingConfig{ClusterID: "main"}
	must(admin.CreateAppProfile(ctx, bigtable.ProfileConf{InstanceID: "shop", ProfileID: "batch", RoutingConfig: routing}))
	succeeds(t, admin.UpdateAppProfile(ctx, "shop", "batch", bigtable.ProfileAttrsToUpdate{Description: "At night"}))
	equal(t, must(admin.ListAppProfiles(ctx, "shop").Next()).Description, "At night")
	succeeds(t, admin.DeleteAppProfile(ctx, "shop", "batch"))
	succeeds(t, admin.DeleteInstance(ctx, "shop"))
	equal(t, len(must(admin.Instances(ctx))), 0)
}
