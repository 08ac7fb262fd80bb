// Package actuatortest tests a provider with no cluster and no cloud.
//
// [Conformance] is the one call that most providers need. It takes the provider's
// factory and a sample Worker through a Worker's whole life. It knows no cloud's
// rules, so add yours with [WithClassValidation] and [WithCloudCheck]. A provider
// that lists its VMs adds [WithDriver].
//
// For tests of your own there are its parts: a [Seed] in memory, which hosts a
// simulated machine-controller-manager ([MCM]) for each Shoot, and a [Cloud] that
// keeps the VMs, fails on request, and writes a [Ledger]. [NewWorker], [NewPool],
// and [NewCluster] build the input, and [Install] stores it.
package actuatortest
