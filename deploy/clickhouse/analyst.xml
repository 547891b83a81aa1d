<!-- For users.d. The server needs ANALYST_PASSWORD_SHA256 in its environment, and the views of analyst.sql. -->
<clickhouse>
    <profiles>
        <analyst>
            <!-- 2 lets a client choose settings, as Grafana's driver must. -->
            <readonly>2</readonly>
            <max_execution_time>60</max_execution_time>
            <max_memory_usage>2147483648</max_memory_usage>
            <constraints>
                <max_execution_time>
                    <min>1</min>
                    <max>300</max>
                </max_execution_time>
                <max_memory_usage>
                    <min>1</min>
                    <max>2147483648</max>
                </max_memory_usage>
            </constraints>
        </analyst>
    </profiles>
    <users>
        <analyst>
            <!-- A hash, since a plain password whose variable is missing would be empty, and let anyone in. -->
            <password_sha256_hex from_env="ANALYST_PASSWORD_SHA256"/>
            <networks>
                <ip>::/0</ip>
            </networks>
            <profile>analyst</profile>
            <default_database>phaseline_public</default_database>
            <grants>
                <query>GRANT SELECT ON phaseline_public.*</query>
            </grants>
        </analyst>
    </users>
</clickhouse>
