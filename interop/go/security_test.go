package interop

import (
	"context"
	"os"
	"strings"
	"testing"

	"cloud.google.com/go/bigtable"
	"golang.org/x/oauth2"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/oauth"
)

// connect is the example in docs/security.md.
func connect(ctx context.Context) (*bigtable.Client, error) {
	token, err := os.ReadFile(os.Getenv("EBLA_TOKEN_FILE"))
	if err != nil {
		return nil, err
	}
	tls, err := credentials.NewClientTLSFromFile(os.Getenv("EBLA_CA_FILE"), "")
	if err != nil {
		return nil, err
	}
	bearer := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: strings.TrimSpace(string(token))})
	conn, err := grpc.NewClient(os.Getenv("EBLA_SERVER"),
		grpc.WithTransportCredentials(tls),
		grpc.WithPerRPCCredentials(oauth.TokenSource{TokenSource: bearer}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(256<<20)))
	if err != nil {
		return nil, err
	}
	config := bigtable.ClientConfig{MetricsProvider: bigtable.NoopMetricsProvider{}, DisableDirectAccess: true}
	return bigtable.NewClientWithConfig(ctx, "local", "default", config, option.WithGRPCConn(conn))
}

// test_security.py runs this one, against a server of its own.
func TestProtected(t *testing.T) {
	client := must(connect(t.Context()))
	t.Cleanup(func() { client.Close() })
	table := client.Open("webtable")
	succeeds(t, table.Apply(t.Context(), "go", set("contents", "html", 1000, "<html>")))
	equal(t, string(must(table.ReadRow(t.Context(), "go"))["contents"][0].Value), "<html>")
	failsWith(t, codes.PermissionDenied, table.Apply(t.Context(), "go", set("anchor", "a", 1000, "")))
}
