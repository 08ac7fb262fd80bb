// Package pools is a ready-made delegate. The provider writes one function, which
// says what a machine of one pool looks like in one zone:
//
//	func spec(ctx context.Context, z *pools.Zone[Config]) (Spec, error) {
//		z.HashInputs = []string{z.Config.DiskType} // a change rolls the nodes
//		return Spec{Type: z.Pool.MachineType, Zone: z.Name, Disk: z.Config.DiskType}, nil
//	}
//
//	factory := pools.NewFactory(c, spec)
//
// The package does the rest: it shares each pool out over its zones, names and
// hashes the deployments, carries the pool's settings over, and keeps the
// MachineClasses and their secrets applied.
//
// The same function can add node labels, class labels and secret data, adjust
// the node template, or pin the hash, all through its [Zone]. [FindImage] looks
// the pool's image up and records it. The options reproduce the names and shares
// of an existing provider, so that it can switch without rolling a node.
// [WithStrictConfig] rejects a misspelt providerConfig, and [PerOperation] gives
// the hooks one cloud client.
package pools
