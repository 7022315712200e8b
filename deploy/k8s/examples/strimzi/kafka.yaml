# Three Kafka nodes with TLS and SCRAM, and a user for the pipeline `shop`. It needs the Strimzi operator, 0.49 or later.
apiVersion: kafka.strimzi.io/v1
kind: KafkaNodePool
metadata:
  name: nodes
  labels: {strimzi.io/cluster: cdc}
spec:
  replicas: 3
  roles: [controller, broker]
  storage: {type: persistent-claim, size: 200Gi}  # tailrace check estimates what the topics need
---
apiVersion: kafka.strimzi.io/v1
kind: Kafka
metadata:
  name: cdc
spec:
  kafka:
    listeners:
      - {name: tls, port: 9093, type: internal, tls: true, authentication: {type: scram-sha-512}}
    authorization: {type: simple}
    config:
      auto.create.topics.enable: false
      default.replication.factor: 3
      min.insync.replicas: 2
      offsets.topic.replication.factor: 3
      transaction.state.log.replication.factor: 3
      transaction.state.log.min.isr: 2
  entityOperator:
    userOperator: {}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: shop
  labels: {strimzi.io/cluster: cdc}
spec:
  authentication: {type: scram-sha-512}
  authorization:
    type: simple
    acls:
      - resource: {type: topic, name: shop., patternType: prefix}
        operations: [All]
      - resource: {type: transactionalId, name: tailrace.shop., patternType: prefix}
        operations: [Describe, Write]
      - resource: {type: group, name: tailrace.shop, patternType: literal}
        operations: [Describe, Read]
      - resource: {type: cluster}
        operations: [Describe, DescribeConfigs]
