package workerkit_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestOnlyCLIAndSidecarBringTheirModules(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}",
		"./actuator", "./actuator/component", "./actuator/controller", "./actuator/health", "./actuator/seedset", "./helper/...").Output()
	require.NoError(t, err)
	linked := sets.New(strings.Fields(string(output))...)
	assert.LessOrEqual(t, len(linked), 66)
	for _, module := range []string{"github.com/spf13/cobra", "github.com/open-policy-agent/cert-controller", "k8s.io/autoscaler/vertical-pod-autoscaler"} {
		assert.NotContains(t, linked, module)
	}
}
