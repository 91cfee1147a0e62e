# What Kotlin and D8 would make of a class with an inline call.
# `smali assemble . -o classes.dex` in this folder rebuilds the dex file.
.class public Lcom/app/Feed;
.super Ljava/lang/Object;
.source "Feed.kt"

.annotation system Ldalvik/annotation/SourceDebugExtension;
    value = "SMAP\nFeed.kt\nKotlin\n*S Kotlin\n*F\n+ 1 Feed.kt\ncom/app/Feed\n+ 2 Lists.kt\ncom/util/ListsKt\n*L\n1#1,300:1\n70#2,2:301\n*S KotlinDebug\n*F\n+ 1 Feed.kt\ncom/app/Feed\n*L\n5#1:301,2\n*E\n"
.end annotation

.method public static load(I)I
    .registers 2
    .param p0, "count"
    .prologue
    .line 4
    const/4 v0, 1               # pc 0
    .local v0, "sum":I
    .line 302
    add-int/2addr v0, p0        # pc 1
    .end local v0
    .line 200
    mul-int/2addr v0, p0        # pc 2
    .restart local v0
    .line 6
    const-wide v0, 0x100000000L # pc 3
    const-wide v0, 0x200000000L
    const-wide v0, 0x300000000L
    const-wide v0, 0x400000000L
    .local v1, "items":Ljava/util/List;, "Ljava/util/List<Ljava/lang/String;>;"
    .line 7
    const/4 v0, 0               # pc 23
    return v0
.end method
