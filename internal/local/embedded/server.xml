<!-- Written at each start. Edits are lost. -->
<clickhouse>
  <timezone>UTC</timezone>
  <users_config>{{html .File}}</users_config>

  <!-- Start with any number of broken parts. They are detached and reported, and Kafka may still have their rows. -->
  <merge_tree>
    <max_suspicious_broken_parts>1000000000</max_suspicious_broken_parts>
    <max_suspicious_broken_parts_bytes>1000000000000000</max_suspicious_broken_parts_bytes>
  </merge_tree>

  <remote_servers>
    <{{.Cluster}}>
      <!-- With a secret in place of a user, a query runs on every shard as whoever asked it. -->
      <secret>{{html .Passwords.Writer}}</secret>
      {{- range .Ports}}
      <shard>
        <replica>
          <host>127.0.0.1</host>
          <port>{{.}}</port>
        </replica>
      </shard>
      {{- end}}
    </{{.Cluster}}>
  </remote_servers>

  <profiles>
    <default/>
    <!-- Merges run with this. They build projections from blocks of this size, and by default take several times the memory, and more CPU. -->
    <background><min_insert_block_size_rows>32768</min_insert_block_size_rows></background>
    <boot><readonly>1</readonly></boot>
    <analyst>
      <!-- 2 lets a query change settings, within the constraints below. -->
      <readonly>2</readonly>
      <max_execution_time>60</max_execution_time>
      <max_memory_usage>2147483648</max_memory_usage>
      <!-- The minimums keep out 0, which means no limit. -->
      <constraints>
        <max_execution_time><min>0.001</min><max>60</max></max_execution_time>
        <max_memory_usage><min>1</min><max>2147483648</max></max_memory_usage>
      </constraints>
    </analyst>
  </profiles>

  <users>
    <!-- The query that opens the ports runs as this user, which can have no
         password. Its command line lifts readonly, which no connection can. -->
    <default>
      <password/>
      <networks><ip>127.0.0.1</ip></networks>
      <profile>boot</profile>
      <grants><query>GRANT SYSTEM LISTEN ON *.*</query></grants>
    </default>
    <{{.Writer}}>
      <password>{{html .Passwords.Writer}}</password>
      <networks><ip>127.0.0.1</ip></networks>
      <profile>default</profile>
    </{{.Writer}}>
    <{{.Analyst}}>
      <password>{{html .Passwords.Analyst}}</password>
      <networks><ip>127.0.0.1</ip></networks>
      <profile>analyst</profile>
      <grants><query>GRANT SELECT, SHOW TABLES, SHOW COLUMNS, SHOW DATABASES, dictGet ON *.*</query></grants>
    </{{.Analyst}}>
  </users>
</clickhouse>
