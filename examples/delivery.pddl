; A van delivers parcels. A rough road may flatten a tyre, and any drive may break a vase.
(define (domain delivery)
  (:requirements :adl :derived-predicates :probabilistic-effects)
  (:types place parcel - object vase - parcel)
  (:constants depot - place)
  (:predicates (at ?p - place) (road ?from ?to - place) (rough ?p - place) (flat)
               (lies ?x - parcel ?p - place) (loaded ?x - parcel) (broken ?x - parcel) (empty))
  (:derived (empty) (forall (?x - parcel) (not (loaded ?x))))
  (:action drive
    :parameters (?from ?to - place)
    :precondition (and (at ?from) (or (road ?from ?to) (road ?to ?from)) (not (flat)))
    :effect (and (not (at ?from)) (at ?to)
                 (when (rough ?to) (probabilistic 1/4 (flat)))
                 (forall (?v - vase) (when (loaded ?v) (probabilistic 0.1 (broken ?v))))))
  (:action load
    :parameters (?x - parcel ?p - place)
    :precondition (and (at ?p) (lies ?x ?p))
    :effect (probabilistic 0.9 (and (loaded ?x) (not (lies ?x ?p)))))
  (:action unload
    :parameters (?p - place)
    :precondition (at ?p)
    :effect (forall (?x - parcel) (when (loaded ?x) (and (lies ?x ?p) (not (loaded ?x))))))
  (:action mend
    :parameters ()
    :precondition (and (flat) (empty))
    :effect (not (flat))))
