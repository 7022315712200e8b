name: shop
source:
  url: mysql://cdc:${SOURCE_PASSWORD}@db.internal:3306
  tables: ["shop.*"]
targets:
  replica:
    url: mysql://app:${REPLICA_PASSWORD}@replica.internal:3306
    deploy: {replicas: 2}
  warehouse:
    url: postgresql://app:${WAREHOUSE_PASSWORD}@pg.internal:5432/analytics
kafka:
  bootstrap.servers: cdc-kafka-bootstrap:9093
  security.protocol: SASL_SSL
  sasl.mechanism: SCRAM-SHA-512
  sasl.username: shop
  sasl.password: ${KAFKA_PASSWORD}
  ssl.ca.location: /certs/kafka-ca.crt
redis: redis://:${REDIS_PASSWORD}@redis.internal:6379/0
console:
  token: ${CONSOLE_TOKEN}
