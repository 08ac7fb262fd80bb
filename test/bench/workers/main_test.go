package workers

import (
	"flag"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

var rounds = flag.Int("rounds", 3, "how often each measurement is repeated")

func TestMain(m *testing.M) {
	runIfChild()
	log.SetLogger(logr.Discard())
	m.Run()
}
