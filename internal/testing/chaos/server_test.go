package chaos

import (
	"strconv"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/testing/apistore"
)

var servers atomic.Int64

// newServer stands in for the client of actuatortest.Seed. The uncut moves run on
// that client, and every cut one must make the same calls.
func newServer() client.Client { return apistore.New(strconv.FormatInt(servers.Add(1), 10)) }
