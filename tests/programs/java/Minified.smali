# What R8 would make of a class: mapping.txt has the original.
.class public La/b;
.super Ljava/lang/Object;
.source "SourceFile"

.method public static c()V
    .registers 1
    .line 1
    const/4 v0, 1
    .line 2
    const/4 v0, 2
    .line 3
    const/4 v0, 3
    return-void
.end method

# These have no debug information, so the map goes by the dex pc.
.method public static outline()V
    .registers 1
    const/4 v0, 4
    const/4 v0, 5
    return-void
.end method

.method public static run()V
    .registers 1
    const/4 v0, 6
    const/4 v0, 7
    return-void
.end method
