// Package actuator is the generic Worker actuator that a provider embeds.
//
// Given a [delegate.Factory], an [Actuator] keeps the objects of
// machine-controller-manager (MCM) in step with a Worker, and carries them from
// one seed to another without touching a VM:
//
//	type myActuator struct{ *actuator.Actuator }
//
//	a := myActuator{actuator.NewForManager(mgr, myFactory)}
//	err := controller.Add(mgr, "mycloud", a)
//
// Each operation blocks until it is done, and is safe to repeat after an error,
// a crash or a cancellation. A provider that needs more than the delegate's
// hooks offer overrides a method, and calls the embedded one.
//
// # Who owns the machine state
//
// Under a gardenlet, the gardenlet saves and releases the machine objects, and
// starts MCM. Without one, the actuator does. It decides for each Worker from
// the Cluster, unless [WithOwner] pins the answer.
package actuator
